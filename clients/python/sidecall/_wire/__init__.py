"""The wire: JSON, frames, and the connection to the sidecar's process."""
