"""What `scan` and `watch` share: records summarised, windows judged, findings priced and answered."""
