"""As a package, these share a browser, which is closed before any other test runs."""
