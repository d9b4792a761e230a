"""The periodic MDP, its checks, its graph and its policies."""
