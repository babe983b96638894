"""The download stage: fetch or generate a source."""
