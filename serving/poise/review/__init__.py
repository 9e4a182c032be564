"""Is a policy better than another, and what would it have done differently?"""
