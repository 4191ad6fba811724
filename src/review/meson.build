sources = files('applying.c', 'discard.c', 'ledger.c', 'listing.c', 'overlay.c', 'ref_ledger.c', 'ref_merge.c', 'review.c')
