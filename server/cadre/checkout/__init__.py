"""The files that agents share: access, scopes, claims, changes and findings."""
