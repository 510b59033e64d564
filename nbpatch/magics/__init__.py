"""`%nbpatch` and `%%nbpatch watch`: the commands, from inside a running notebook."""
