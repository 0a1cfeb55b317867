"""The agent's side: the executor, and what the sidecar asks of this process."""
