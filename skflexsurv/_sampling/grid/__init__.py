"""A proposal made of normal approximations on a grid."""
