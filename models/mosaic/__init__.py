"""The focus-classify attention model of Pandey, Vashisht and Ramaswamy (ACML 2022)."""
