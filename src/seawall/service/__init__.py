"""The long-running process: live sources, state on disk, alerts and HTTP."""
