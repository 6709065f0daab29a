"""Bedside feeds (FHIR R4, HL7 v2 and Coverwatch's JSON), turned into input messages."""
