"""Resize running pods in place, and keep the template in step."""
