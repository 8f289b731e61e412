package tiledb

import "golang.org/x/sys/windows"

func openModule(path string) (uintptr, error) {
	module, err := windows.LoadLibraryEx(path, 0, windows.LOAD_WITH_ALTERED_SEARCH_PATH)
	return uintptr(module), err
}

func findSymbol(module uintptr, name string) (uintptr, error) {
	return windows.GetProcAddress(windows.Handle(module), name)
}

// RestoreSignals does nothing: Windows has no SIGPIPE.
func RestoreSignals() {}
