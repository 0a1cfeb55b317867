"""What every framework needs in order to pause a run for approval, and to resume it."""
