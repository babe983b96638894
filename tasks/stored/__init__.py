"""What a workspace holds: whose each file is, what it was made from, and how it opens."""
