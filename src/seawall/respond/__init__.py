"""What to do about a finding: what it costs."""
