"""What every layer uses: errors, files, settings, fingerprints and the parts of a study."""
