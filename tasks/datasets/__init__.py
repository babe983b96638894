"""Readers of users' files and of public sets, and the shard format."""
