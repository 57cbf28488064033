"""A fit as one page that can be passed on. `docs/reports.md` says what it holds."""
