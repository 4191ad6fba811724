sources = files('ledger.c', 'ref_ledger.c', 'ref_merge.c', 'review.c')
