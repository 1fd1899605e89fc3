"""What a reviewer is shown beside the verdict: reason codes, errors, and what was audited."""
