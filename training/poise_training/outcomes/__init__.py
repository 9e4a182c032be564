"""What came of a service's decisions: its log, joined into episodes, and the verdict on a trial."""
