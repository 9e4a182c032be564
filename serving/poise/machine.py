"""What this process may use."""


def cpu_count() -> int:
    """Unlike `os.cpu_count`, this heeds affinity and a container's CPU quota."""
    import loky  # slow to import, and seldom needed

    return int(loky.cpu_count())
