"""Speed, memory and power, alone and beside the peers."""
