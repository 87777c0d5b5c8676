"""The statistical methods: planned looks, and rules that are valid at any time."""
