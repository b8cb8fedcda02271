// ROOT ran this to write split.root, since uproot writes neither split branches nor leaf lists.
struct Point { double x, y; };
struct Event { Point vertex; float energy; };

void split_root() {
  TFile file("split.root", "RECREATE");
  TTree tree("events", "");
  Event event;
  struct { float mass; int charge; } track;
  tree.Branch("event", &event, 32000, 99);
  tree.Branch("track", &track, "mass/F:charge/I");
  for (int i = 0; i < 3; i++) {
    event = {{i * 0.5, i * 2.0}, i + 10.0f};
    track = {i * 0.25f, -i};
    tree.Fill();
  }
  tree.Write();
}
