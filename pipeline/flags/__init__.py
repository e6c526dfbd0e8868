"""From flags, `luigi.cfg` and presets to checked settings."""
