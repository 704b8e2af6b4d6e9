"""What a risk model is compared with: boosted trees, bedside scores, a column, the clock."""
