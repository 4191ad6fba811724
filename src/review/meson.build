sources = files('applying.c', 'discard.c', 'git_mv.c', 'ledger.c', 'listing.c', 'overlay.c', 'ref_ledger.c', 'ref_merge.c', 'review.c')
