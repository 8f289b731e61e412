package millrace

// StateBefore returns the state that the loader would have if the epoch of that number were started now.
func (l *Loader) StateBefore(epoch int) State {
	s := l.State()
	if !l.resuming.Load() || epoch > l.resumed.epoch {
		s.stored.Epoch, s.stored.Step, s.stored.History, s.stored.Own = epoch, 0, nil, nil
	}
	return s
}
