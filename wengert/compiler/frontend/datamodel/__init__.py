"""Python's data model: attributes, subscripts and operators, on staged values and on the user's objects."""
