"""The shard stage, and the format of its shards."""
