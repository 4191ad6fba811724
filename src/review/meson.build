sources = files('ledger.c', 'overlay.c', 'ref_ledger.c', 'ref_merge.c', 'review.c')
