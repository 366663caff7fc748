"""From Wikimedia's dumps to Parquet tables."""
