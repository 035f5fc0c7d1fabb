"""Reading and writing HTK's systems: model sets, lists, trees and transforms."""
