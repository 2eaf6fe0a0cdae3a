"""Study designs, test statistics, effect sizes and findings."""
