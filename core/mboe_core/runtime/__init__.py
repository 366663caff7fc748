"""The machine that mboe runs on: its cores, memory and devices, parallel work, and progress messages."""
