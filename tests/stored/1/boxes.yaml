# A search for a box with too many events. 80 of these 10,000 lie in a cluster in five of the features.
# Edit this file, then: sideband run job.yaml
samples:
  data: demo_files/events.root

anomalies:
  data: data
  detector:
    method: ranbox
    features: [met, ht, lepton_pt, lepton_eta, delta_phi, sphericity, jet_pt, jet_eta]
