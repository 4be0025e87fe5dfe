"""What qexec knows of pytket's extensions, beyond what `pytket.backends.Backend` says."""
