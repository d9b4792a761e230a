"""Files and other tools' layouts. Nothing here ever unpickles."""
