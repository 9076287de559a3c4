"""Kubernetes' API and its rules, with no policy of ours."""
