# `make docs` copies the manual and all that it links to into build/manual, and builds the site from there.
site_name: fastpmdp
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false
theme: readthedocs
strict: true
exclude_docs: |
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            docstring_section_style: list
            force_inspection: true # a learner's docstring is made from its options
            heading_level: 2
            show_root_heading: true
            show_source: false
            show_bases: false
            filters: ["!^_", "!^(TYPE_CHECKING|FILE_SPEC|SUFFIXES|PathLike)$"]

nav:
  - README.md
  - docs/start.md
  - Models:
      - docs/models.md
      - docs/built-in-models.md
      - docs/changing.md
      - docs/files.md
      - docs/other-tools.md
  - Learners:
      - docs/learners.md
      - docs/unknown-period.md
      - docs/sharing.md
      - docs/own-learner.md
      - docs/compiled-agents.md
  - Experiments:
      - docs/interface.md
      - docs/studies.md
      - docs/paper.md
      - docs/reports.md
      - docs/comparing.md
      - docs/suite.md
      - docs/figures.md
      - docs/command-line.md
  - Real data:
      - docs/logs.md
      - docs/log-files.md
      - docs/backtest.md
  - Inside:
      - docs/engines.md
      - docs/performance.md
      - docs/architecture.md
  - Reference:
      - docs/reference/api.md
      - docs/glossary.md
      - docs/reference/model-rules.md
      - docs/reference/solving.md
      - docs/reference/learners.md
      - docs/reference/period-proof.md
      - docs/reference/sharing.md
      - docs/reference/sharing.md
      - docs/reference/leaping.md
      - docs/reference/statistics.md
      - docs/reference/study-folder.md
      - docs/reference/report-files.md
      - docs/reference/logs.md
      - docs/reference/backtests.md
      - CHANGELOG.md
