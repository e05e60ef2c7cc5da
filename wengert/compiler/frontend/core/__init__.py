"""What a staged program is made of: its values, its variables, its inputs, and the state of one staging."""
