name: reference
