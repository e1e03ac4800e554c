"""Third-party models: their registry, their installation, and adapters that run in their own environments."""
