"""Tables, transactions and locking."""
