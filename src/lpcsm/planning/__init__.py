"""What a study will need: its rehearsal, and estimates from that."""
