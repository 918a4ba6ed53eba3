"""What every room needs: checked inputs, the policy, memory, tiles and files."""
