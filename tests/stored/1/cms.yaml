# NanoAOD of two eras, with scale factors, a luminosity mask and fake muons from data. Blinded.
define:
  isolated: Muon.pfRelIso04_all < 0.15
  muons: Muon[Muon.pt > 26 && isolated]
  jets: Jet[Jet.pt > 30 && abs(Jet.eta) < 2.4 && min_delta_r(Jet, muons) > 0.4]
  n_b: count(jets.btagDeepFlavB > 0.3)
  mt: sqrt(2 * muons.pt[0] * MET_pt * (1 - cos(muons.phi[0] - MET_phi)))
  muon_weight: prod(muon_sf(abs(muons.eta), muons.pt, "nominal"))
cut: HLT_IsoMu24 && count(muons) == 1 && count(jets) >= 3 && MET_pt > 30
generator_weight: genWeight
weight: [puWeight, muon_weight]
lumi_mask: demo_files/golden.json
prepare: demo_files/analysis.py:prepare

eras:
  2017: {luminosity: 2, corrections: {muon_sf: "demo_files/muon_2017.json:tight_id"}}
  2018: {luminosity: 3, corrections: {muon_sf: "demo_files/muon_2018.json:tight_id"}}

samples:
  stop17: {files: demo_files/stop_2017.root, era: 2017, process: stop, cross_section: 0.012}
  stop18: {files: demo_files/stop_2018.root, era: 2018, process: stop, cross_section: 0.012}
  ttbar17: {files: demo_files/ttbar_2017.root, era: 2017, process: top, cross_section: 9.0}
  ttbar18: {files: demo_files/ttbar_2018.root, era: 2018, process: top, cross_section: 9.0}
  single17: {files: demo_files/single_top_2017.root, era: 2017, process: top, cross_section: 1.5}
  single18: {files: demo_files/single_top_2018.root, era: 2018, process: top, cross_section: 1.5}
  wjets17: {files: demo_files/wjets_2017.root, era: 2017, process: wjets, cross_section: 4.0}
  wjets18: {files: demo_files/wjets_2018.root, era: 2018, process: wjets, cross_section: 4.0}
  data17: {files: demo_files/data_2017.root, era: 2017, process: data}
  data18: {files: demo_files/data_2018.root, era: 2018, process: data}
  fakes:
    from_data: data
    subtract: [top, wjets]
    define: {isolated: Muon.pfRelIso04_all >= 0.15}
    weight: 0.396 # the fake factor

search:
  signal: stop
  backgrounds: [top, wjets, fakes]
  data: data
  blind: signal_region && score > 0
  train: {backgrounds: [top, wjets]}
  classifier:
    method: bdt
    features: [MET_pt, mt, top_mass, sum(jets.pt), count(jets), "muons.pt[0]"]
  regions:
    signal_region: {cut: n_b >= 1}
    w_control: {cut: n_b == 0, observable: mt, bins: [0, 30, 60, 90, 150]}
  floating: [wjets]
  systematics:
    lumi: {normalisation: {2017: 0.009, 2018: 0.02}}
    lumi_era: {normalisation: {2017: 0.02, 2018: 0.015}, correlated: false}
    fake_factor: {samples: [fakes], normalisation: 0.3}
    muon_id:
      up: {columns: {muon_weight: 'prod(muon_sf(abs(muons.eta), muons.pt, "up"))'}}
      down: {columns: {muon_weight: 'prod(muon_sf(abs(muons.eta), muons.pt, "down"))'}}
    jes:
      correlated: false
      up: {columns: {Jet_pt: Jet_pt * 1.01}}
      down: {columns: {Jet_pt: Jet_pt * 0.99}}
    scale: {samples: [top], envelope: LHEScaleWeight}
    pdf: {samples: [top], hessian: "LHEPdfWeight[1:]"}
