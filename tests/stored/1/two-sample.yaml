# Are today's events like yesterday's? One sign has been flipped, which no histogram of a single feature shows.
# Edit this file, then: sideband run job.yaml
samples:
  today: demo_files/today.root
  yesterday: demo_files/yesterday.root

anomalies:
  data: today
  reference: yesterday
  detector:
    method: two-sample
    features: [met, ht, lepton_pt, lepton_eta, delta_phi, sphericity, jet_pt, jet_eta]
