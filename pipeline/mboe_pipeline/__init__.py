"""The pipeline that turns Wikimedia's dumps into Parquet tables and a dictionary. Start reading at `build.py`."""
