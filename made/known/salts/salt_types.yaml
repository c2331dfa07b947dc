# The structure types of `known=salts`. A and B are cations, X and Y anions. Where A and B are as many, A has the lower charge.

# From pymatgen's copy of the AFLOW library (Mehl et al., Comput. Mater. Sci. 136, S1, 2017):
# the label, and the site that each of the library's elements stands for.
aflow:
  rock salt: [AB_cF8_225, {Na: A, Cl: X}]
  CsCl: [AB_cP2_221, {Cs: A, Cl: X}]
  zinc blende: [AB_cF8_216, {Zn: A, S: X}]
  wurtzite: [AB_hP4_186, {Zn: A, S: X}]
  NiAs: [AB_hP4_194, {Ni: A, As: X}]
  litharge: [AB_tP4_129, {Pb: A, O: X}]
  GeS: [AB_oP8_62, {Ge: A, S: X}]
  antifluorite: [AB2_cF12_225, {F: A, Ca: X}]
  cuprite: [A2B_cP6_224, {Cu: A, O: X}]
  anticotunnite: [A2B_oP12_62, {Cl: A, Pb: X}]
  Li3N: [A3B_hP4_191, {Li: A, N: X}]
  Na3As: [AB3_hP8_194, {Na: A, As: X}]
  Cu3N: [A3B_cP4_221, {O: A, Re: X}]
  fluorite: [AB2_cF12_225, {Ca: A, F: X}]
  rutile: [A2B_tP6_136, {Ti: A, O: X}]
  baddeleyite: [A2B_mP12_14, {Zr: A, O: X}]
  quartz: [A2B_hP9_152, {Si: A, O: X}]
  cotunnite: [A2B_oP12_62, {Pb: A, Cl: X}]
  CdI2: [AB2_hP3_164, {Cd: A, I: X}]
  molybdenite: [AB2_hP6_194, {Mo: A, S: X}]
  SiS2: [A2B_oI12_72, {Si: A, S: X}]
  pyrite: [AB2_cP12_205, {Fe: A, S: X}]
  AlCl3: [AB3_mC16_12, {Al: A, Cl: X}]
  BiI3: [AB3_hR8_148, {Bi: A, I: X}]
  tysonite: [A3B_hP24_165, {Ho: A, H: X}]
  SiF4: [A4B_cI10_217, {Si: A, F: X}]
  corundum: [A2B3_hR10_167, {Al: A, O: X}]
  tetradymite: [A2B3_hR5_166, {Bi: A, Te: X}]
  stibnite: [A3B2_oP20_62, {Sb: A, S: X}]
  valentinite: [A3B2_oP20_56, {Sb: A, O: X}]
  half-Heusler: [ABC_cF12_216, {Mg: A, Ag: B, As: X}]
  NaFeO2: [ABC2_hR4_166, {Na: A, Cr: B, S: X}]
  chalcopyrite: [ABC2_tI16_122, {Cu: A, Fe: B, S: X}]
  chalcostibite: [AB2C_oP16_62, {Cu: A, Sb: B, S: X}]
  cubic perovskite: [AB3C_cP5_221, {Ca: A, Ti: B, O: X}]
  tilted perovskite: [AB3C_oP20_62, {Ca: A, Ti: B, O: X}]
  ilmenite: [AB3C_hR10_148, {Fe: A, Ti: B, O: X}]
  LiNbO3: [ABC3_hR10_161, {Li: A, Nb: B, O: X}]
  calcite: [ABC3_hR10_167, {Ca: A, C: B, O: X}]
  pyroxene: [ABC6D2_mC40_15, {Ca: A, Fe: A, Si: B, O: X}]
  zircon: [A4BC_tI24_141, {Zr: A, Si: B, O: X}]
  BPO4: [AB4C_tI12_82, {B: A, P: B, O: X}]
  spinel: [A2BC4_cF56_227, {Al: A, Mg: B, O: X}]
  K2NiF4: [AB2C4_tI14_139, {La: A, Cu: B, O: X}]
  thiogallate: [A2BC4_tI14_82, {Al: A, Cd: B, S: X}]
  enargite: [AB3C4_oP16_31, {Cu: A, As: B, S: X}]
  sulvanite: [A3B4C_cP8_215, {Cu: A, V: B, S: X}]
  matlockite: [ABC_tP6_129, {Pb: A, F: X, Cl: Y}]
  antiperovskite: [AB3C_cP5_221, {O: A, Ti: X, Ca: Y}]

# The published space group and Wyckoff positions of each type, with the authors of the determination. The cell
# (a, b, c in Å and β in degrees) and the free coordinates are approximate: they are only where a relaxation starts.
# Axes are hexagonal, the unique axis is b, and `origin` is the choice of the International Tables where they have two.
wyckoff:
  tenorite:  # Åsbrink and Norrby, 1970
    {group: 15, cell: [4.68, 3.42, 5.13, 99.5], A: [1/4 1/4 0], X: [0 .42 1/4]}
  TlI:  # Helmholz, 1936
    {group: 63, cell: [4.57, 12.92, 5.25], A: [0 .39 1/4], X: [0 .13 1/4]}
  anatase:  # Cromer and Herrington, 1955
    {group: 141, origin: 1, cell: [3.78, 3.78, 9.51], A: [0 0 0], X: [0 0 .21]}
  CdCl2:  # Pauling and Hoard, 1930
    {group: 166, cell: [3.85, 3.85, 17.46], A: [0 0 0], X: [0 0 .25]}
  HgI2:  # Jeffrey and Vlasse, 1967
    {group: 137, origin: 1, cell: [4.37, 4.37, 12.44], A: [0 0 0], X: [0 1/2 .14]}
  VF3:  # Jack and Gutmann, 1951
    {group: 167, cell: [5.17, 5.17, 13.40], A: [0 0 0], X: [.60 0 1/4]}
  UCl3:  # Zachariasen, 1948
    {group: 176, cell: [7.44, 7.44, 4.32], A: [1/3 2/3 1/4], X: [.39 .30 1/4]}
  YF3:  # Zalkin and Templeton, 1953
    {group: 62, cell: [6.35, 6.85, 4.39], A: [.37 1/4 .06], X: [.52 1/4 .59, .165 .06 .38]}
  ZrI3:  # Dahl, Chiang, Seabaugh and Larsen, 1964
    {group: 193, cell: [7.29, 7.29, 6.59], A: [0 0 0], X: [.32 0 1/4]}
  MoO3:  # Kihlborg, 1963
    {group: 62, cell: [13.86, 3.70, 3.96], A: [.10 1/4 .085], X: [.435 1/4 .50, .09 1/4 .52, .22 1/4 .04]}
  SnF4:  # Hoppe and Dähne, 1962
    {group: 139, cell: [4.04, 4.04, 7.94], A: [0 0 0], X: [0 1/2 0, 0 0 .24]}
  ZrCl4:  # Krebs, 1970
    {group: 13, cell: [6.36, 7.41, 6.26, 109.5], A: [0 .16 1/4], X: [.23 .11 0, .745 .36 .98]}
  UF5:  # Zachariasen, 1949
    {group: 87, cell: [6.52, 6.52, 4.47], A: [0 0 0], X: [0 0 1/2, .285 .11 0]}
  WCl6:  # Ketelaar and van Oosterhout, 1943
    {group: 148, cell: [6.09, 6.09, 16.68], A: [0 0 0], X: [.30 .28 .08]}
  bixbyite:  # Marezio, 1966
    {group: 206, cell: [10.12, 10.12, 10.12], A: [1/4 1/4 1/4, .47 0 1/4], X: [.39 .155 .38]}
  Mg3N2:  # Partin, Williams and O'Keeffe, 1997
    {group: 206, cell: [9.95, 9.95, 9.95], A: [.39 .15 .38], X: [1/4 1/4 1/4, .97 0 1/4]}
  La2O3:  # Pauling, 1928
    {group: 164, cell: [3.94, 3.94, 6.13], A: [1/3 2/3 .245], X: [0 0 0, 1/3 2/3 .645]}
  Mg3Sb2:  # Zintl and Husemann, 1933
    {group: 164, cell: [4.57, 4.57, 7.23], A: [0 0 0, 1/3 2/3 .63], X: [1/3 2/3 .23]}
  Ga2O3:  # Geller, 1960
    {group: 12, cell: [12.21, 3.04, 5.80, 103.8], A: [.09 0 .79, .34 0 .69], X: [.16 0 .11, .50 0 .26, .83 0 .44]}
  V2O5:  # Enjalbert and Galy, 1986
    {group: 59, origin: 2, cell: [11.51, 3.56, 4.37], A: [.10 1/4 .89], X: [.10 1/4 .53, .93 1/4 0, 1/4 1/4 0]}
  Th3P4:  # Meisel, 1939
    {group: 220, cell: [8.60, 8.60, 8.60], A: [3/8 0 1/4], X: [.08 .08 .08]}
  Si3N4:  # Hardie and Jack, 1957
    {group: 176, cell: [7.61, 7.61, 2.91], A: [.174 .766 1/4], X: [.32 .025 1/4, 1/3 2/3 1/4]}
  delafossite:  # Pabst, 1946
    {group: 166, cell: [3.03, 3.03, 17.09], A: [0 0 0], B: [0 0 1/2], X: [0 0 .11]}
  LiFeO2:  # Barblan, Brandenberger and Niggli, 1944
    {group: 141, origin: 1, cell: [4.05, 4.05, 8.74], A: [0 0 1/2], B: [0 0 0], X: [0 0 .235]}
  LiGaO2:  # Marezio, 1965
    {group: 33, cell: [5.40, 6.37, 5.01], A: [.42 .13 .49], B: [.08 .13 0], X: [.41 .14 .89, .07 .11 .37]}
  TlSe:  # Ketelaar, t'Hart, Moerel and Polder, 1939
    {group: 140, cell: [8.02, 8.02, 7.00], A: [0 0 1/4], B: [0 1/2 1/4], X: [.18 .68 0]}
  BaNiO3:  # Takeda, Kanamaru, Shimada and Koizumi, 1976
    {group: 194, cell: [5.63, 5.63, 4.81], A: [1/3 2/3 3/4], B: [0 0 0], X: [.146 .292 1/4]}
  NH4CdCl3:  # Brasseur and Pauling, 1938
    {group: 62, cell: [9.00, 3.99, 14.90], A: [.43 1/4 .83], B: [.17 1/4 .056], X: [.28 1/4 .215, .17 1/4 .496, .03 1/4 .90]}
  scheelite:  # Zalkin and Templeton, 1964
    {group: 88, origin: 2, cell: [5.24, 5.24, 11.38], A: [0 1/4 5/8], B: [0 1/4 1/8], X: [.15 .01 .21]}
  wolframite:  # Keeling, 1957
    {group: 13, cell: [4.60, 5.66, 4.91, 90.1], A: [1/2 .65 1/4], B: [0 .18 1/4], X: [.22 .11 .96, .26 .38 .39]}
  TlAlF4:  # Brosset, 1937
    {group: 123, cell: [3.65, 3.65, 6.37], A: [1/2 1/2 1/2], B: [0 0 0], X: [0 1/2 0, 0 0 .275]}
  CrVO4:  # Frazer and Brown, 1962
    {group: 63, cell: [5.57, 8.21, 5.98], A: [0 0 0], B: [0 .35 1/4], X: [0 .24 .03, .26 .47 1/4]}
  barite:  # Hill, 1977
    {group: 62, cell: [8.88, 5.46, 7.16], A: [.18 1/4 .16], B: [.06 1/4 .69], X: [.91 1/4 .61, .18 1/4 .54, .08 .03 .81]}
  LiSbF6:  # Burns, 1962
    {group: 148, cell: [5.18, 5.18, 13.60], A: [0 0 0], B: [0 0 1/2], X: [.60 0 .25]}
  Li2ZrN2:  # Palisaar and Juza, 1971
    {group: 164, cell: [3.28, 3.28, 5.46], A: [1/3 2/3 .61], B: [0 0 0], X: [1/3 2/3 .23]}
  Li2MnO3:  # Strobel and Lambert-Andron, 1988
    {group: 12, cell: [4.94, 8.53, 5.03, 109.5], A: [0 1/2 0, 0 0 1/2, 0 .66 1/2], B: [0 .17 0], X: [.22 0 .23, .25 .32 .22]}
  Li2SiO3:  # Hesse, 1977
    {group: 36, cell: [9.39, 5.40, 4.66], A: [.17 .345 0], B: [0 .17 .49], X: [.145 .31 .41, 0 .11 .85]}
  olivine:  # Bragg and Brown, 1926
    {group: 62, cell: [10.20, 5.98, 4.75], A: [0 0 0, .28 1/4 .99], B: [.09 1/4 .43], X: [.09 1/4 .77, .45 1/4 .22, .16 .03 .28]}
  K2SO4:  # McGinnety, 1972
    {group: 62, cell: [7.48, 5.77, 10.07], A: [.67 1/4 .41, .99 1/4 .705], B: [.23 1/4 .42], X: [.04 1/4 .42, .30 1/4 .56, .30 .04 .35]}
  Sr2PbO4:  # Trömel, 1969
    {group: 55, cell: [6.16, 10.08, 3.50], A: [.08 .32 1/2], B: [0 0 0], X: [.23 .045 1/2, .36 .31 0]}
  K2PtCl6:  # Ewing and Pauling, 1928
    {group: 225, cell: [9.75, 9.75, 9.75], A: [1/4 1/4 1/4], B: [0 0 0], X: [.24 0 0]}
  Li2ZrF6:  # Brunton, 1973
    {group: 162, cell: [4.97, 4.97, 4.66], A: [1/3 2/3 1/2], B: [0 0 0], X: [.33 0 .245]}
  trirutile:  # Byström, Hök and Mason, 1941
    {group: 136, cell: [4.75, 4.75, 9.20], A: [0 0 .33], B: [0 0 0], X: [.31 .31 0, .30 .30 .32]}
  cryolite:  # Hawthorne and Ferguson, 1975, here as P2_1/c
    {group: 14, cell: [5.40, 5.60, 9.47, 125.0], A: [1/2 0 1/2, .76 .95 .25], B: [0 0 0], X: [.32 .05 .22, .77 .17 .05, .10 .27 .94]}
  Li3ScCl6:  # Bohnsack and others, 1997, with the lithium ordered
    {group: 12, cell: [6.39, 11.04, 6.35, 109.9], A: [0 .17 1/2, 0 1/2 1/2], B: [0 0 0], X: [.24 .16 .24, .76 0 .23]}
  pyrochlore:  # von Gaertner, 1930
    {group: 227, origin: 2, cell: [10.10, 10.10, 10.10], A: [1/2 1/2 1/2], B: [0 0 0], X: [.33 1/8 1/8, 3/8 3/8 3/8]}
  FeOCl:  # Lind, 1970
    {group: 59, origin: 2, cell: [3.78, 3.30, 7.92], A: [1/4 3/4 .116], X: [1/4 1/4 .95], Y: [1/4 1/4 .33]}
  La2O2S:  # Zachariasen, 1949
    {group: 164, cell: [4.05, 4.05, 6.94], A: [1/3 2/3 .28], X: [1/3 2/3 .63], Y: [0 0 0]}
