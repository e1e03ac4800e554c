"""Location-guided captioning of PET/CT lesions (Yu et al., MICCAI 2025): a locator, then a captioner."""
